import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.ConverterUtils;

/** Writes the token file that a workflow tool gives to its actions. Its arguments are the file and the renewer. */
public class WriteTokens {
  public static void main(String[] arguments) throws Exception {
    YarnConfiguration configuration = new YarnConfiguration();
    Credentials tokens = new Credentials();
    FileSystem.get(configuration).addDelegationTokens(arguments[1], tokens);
    try (YarnClient yarn = YarnClient.createYarnClient()) {
      yarn.init(configuration);
      yarn.start();
      Text service = ClientRMProxy.getRMDelegationTokenService(configuration);
      tokens.addToken(service, ConverterUtils.convertFromYarn(yarn.getRMDelegationToken(new Text(arguments[1])), service));
    }
    tokens.writeTokenStorageFile(new Path("file://" + arguments[0]), configuration);
  }
}
